"""What everything shares: settings, registrations, validation, the codec, uids and the clock."""
