"""Result tables and summaries, which every output renders."""
