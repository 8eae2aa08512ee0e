"""What the home page reports: new and doubtful facts, upcoming dates, and contacts who have gone quiet."""
