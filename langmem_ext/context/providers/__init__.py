"""What providers ask of a prompt. Their rules live here and nowhere else."""
