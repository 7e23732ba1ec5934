"""What the commands that make frames share: where frames go, who draws them and how they are written."""
