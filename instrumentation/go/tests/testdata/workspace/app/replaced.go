package main

func origin() string { return "on disk" }
