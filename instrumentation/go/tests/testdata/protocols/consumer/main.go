// A program that has an MQTT client, and nothing of HTTP.
package main

import "github.com/eclipse/paho.golang/paho"

func main() { paho.NewClient(paho.ClientConfig{}) }
