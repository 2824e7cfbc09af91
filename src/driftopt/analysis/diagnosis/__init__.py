"""What `diagnose` measures, and apart from that, how it words the numbers."""
