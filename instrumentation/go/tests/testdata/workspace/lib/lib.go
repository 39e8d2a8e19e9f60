// Package lib is written in an older Go than its importer.
package lib

type Stack[T int | string] []T

func (s *Stack[T]) Max() (largest T) {
	for _, item := range *s {
		if item > largest {
			largest = item
		}
	}
	return largest
}

// SharedLoopVariable returns 2 up to Go 1.21, and 0 since.
func SharedLoopVariable() int {
	var seen []*int
	for i := 0; i < 2; i++ {
		seen = append(seen, &i)
	}
	return *seen[0]
}
