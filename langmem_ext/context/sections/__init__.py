"""What goes in a prompt from outside the conversation: memories, documents and rules."""
