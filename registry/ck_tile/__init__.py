"""What the instances of Composable Kernel's own templates share, whatever their operation."""
