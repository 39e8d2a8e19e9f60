module example.com/unfit

go 1.23

require (
	github.com/eclipse/paho.mqtt.golang v0.0.0
	github.com/panjf2000/gnet/v2 v2.0.0
)

replace (
	github.com/eclipse/paho.mqtt.golang => ./paho
	github.com/panjf2000/gnet/v2 => ./gnet
)
