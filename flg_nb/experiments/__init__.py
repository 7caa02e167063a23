"""Tasks, networks, training, and the experiments of the two papers."""
