"""Neural detectors, in JAX. They share one compiled training loop."""
