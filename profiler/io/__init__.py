"""What users bring and take away: problem formats, imports, exports and reports."""
