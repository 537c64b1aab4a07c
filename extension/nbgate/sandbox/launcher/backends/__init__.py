"""Starting a program under bubblewrap, Landlock or Seatbelt."""
