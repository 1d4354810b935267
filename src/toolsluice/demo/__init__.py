"""`toolsluice demo`: an order assistant on a real database and mail server, with and without the gate."""
