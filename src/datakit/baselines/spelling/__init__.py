"""Models of fingerspelling, which read the letters of a span or find the spans of a recording."""
