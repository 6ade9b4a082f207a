"""How quickly the tripwires catch a bad version, how seldom a sound one, and what moving the incumbent loses."""
