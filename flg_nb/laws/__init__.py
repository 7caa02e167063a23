"""Laws of motion: a network's own, one learnt from clean states, or one fitted through noise."""
