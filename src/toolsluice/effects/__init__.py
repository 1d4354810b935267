"""What a call would touch: commands, paths, hosts, recipients and money."""
