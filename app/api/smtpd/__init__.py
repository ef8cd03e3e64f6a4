"""The SMTP door, `acuse smtpd`: it takes ready-made mail from a client that has an API key."""
