"""Returned mail: bounces, delay warnings and abuse reports that come as mail, by API or IMAP."""
