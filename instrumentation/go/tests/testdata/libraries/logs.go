package main

import (
	"errors"
	"log"
	"net/http"
	"os"

	"github.com/rs/zerolog"
	"github.com/sirupsen/logrus"
	"go.uber.org/zap"
)

func logs(http.ResponseWriter, *http.Request) {
	z := zap.NewExample()
	z.Warn("only a warning")
	z.Error("zap", zap.Int("key", 1)) // logs 2 zap
	z.Sugar().Errorf("sugar %d", 1)   // logs 2 sugar 1
	zap.NewStdLog(z).Print("bridged") // logs 1 bridged

	zero := zerolog.New(log.Writer())
	zero.Warn().Msg("only a warning")
	zero.Log().Msg("no level")
	zero.Error().Msgf("zerolog %d", 1)               // logs 2 zerolog 1
	zero.Err(errors.New("cause")).Send()             // logs 2 {"level":"error","error":"cause"
	zero.WithLevel(zerolog.FatalLevel).Msg("graver") // logs 3 graver

	logrus.SetOutput(os.Stderr)
	logrus.Warn("only a warning")
	logrus.WithField("key", 1).Errorf("logrus %d", 1) // logs 2 logrus 1
	logrus.Error("package level")                     // logs 2 package level
}
