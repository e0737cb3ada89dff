"""`ctxplan demo`: a scripted agent works on a real project, through the real proxy, against the emulator."""
