"""Taking metadata out of media files without touching their coded pixels."""
