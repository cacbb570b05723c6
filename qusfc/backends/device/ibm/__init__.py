"""The connection to IBM's service: accounts, submission, polling and charges."""
