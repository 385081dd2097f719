"""What checks attention: the test data, two references, and their error bounds."""
