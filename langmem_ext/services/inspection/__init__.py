"""What an operator is shown, as plain data: spaces, records, conversations and prompts."""
