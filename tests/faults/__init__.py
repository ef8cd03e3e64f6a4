"""Real processes, broken on purpose. docs/how-it-works.md says what each test shows."""
