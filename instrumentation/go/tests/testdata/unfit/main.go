package main

import (
	_ "net/http"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	_ "github.com/panjf2000/gnet/v2"
)

func main() {
	println(mqtt.Version())
	time.Sleep(time.Hour)
}
