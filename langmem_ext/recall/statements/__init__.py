"""What users say about themselves, sentence by sentence."""
