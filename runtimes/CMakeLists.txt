# One plug-in for each folder.
