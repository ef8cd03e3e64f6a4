"""What a server's reply means, and how it is made fit to store. It does no input or output."""
