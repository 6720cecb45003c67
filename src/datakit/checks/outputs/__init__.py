"""Reports as text for people, Markdown for GitHub and JUnit XML for CI."""
