"""What users declare: assets, conditions, mappers, schedules and triggers."""
