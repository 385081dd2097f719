"""What every operation is made of: problems, instances, plans, launches and their cost."""
