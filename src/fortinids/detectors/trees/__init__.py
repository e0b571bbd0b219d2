"""Tree ensembles. Other libraries grow the trees; one kernel stores and scores them all."""
