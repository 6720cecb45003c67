"""What a partition must satisfy: one module for each kind of rule."""
