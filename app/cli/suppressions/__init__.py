"""`acuse suppressions`, with the CSV that it imports and exports."""
