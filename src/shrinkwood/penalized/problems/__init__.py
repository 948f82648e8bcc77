"""What a penalised fit asks of its training rows and of held-out ones."""
