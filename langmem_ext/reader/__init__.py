"""The trained model that reads each message: its vectors, its sentences and their labels."""
