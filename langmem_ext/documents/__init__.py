"""Files as a source of passages to cite."""
