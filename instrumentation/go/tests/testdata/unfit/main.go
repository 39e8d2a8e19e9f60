package main

import mqtt "github.com/eclipse/paho.mqtt.golang"

func main() { println(mqtt.Version()) }
