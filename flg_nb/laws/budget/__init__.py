"""The budget of motion under each kind of law."""
