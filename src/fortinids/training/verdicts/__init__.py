"""What people have said of incidents, alerts and groups of flows, and the flows that they meant."""
