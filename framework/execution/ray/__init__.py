"""Every use of Ray."""
