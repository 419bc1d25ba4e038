"""What an operator or an agent may do, free of any framework."""
