"""What is learnt. Each model owns its parameters, its constraint and its certificate."""
