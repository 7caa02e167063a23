"""Laws of motion: fitted through noise, or learnt from clean states."""
