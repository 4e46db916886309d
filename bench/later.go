package main

func observingScenarios() []scenario { return nil }
func lockScenarios() []scenario      { return nil }
