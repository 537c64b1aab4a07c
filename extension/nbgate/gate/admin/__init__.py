"""Reports and settings for people: the doctor, explanations, governance and past calls."""
