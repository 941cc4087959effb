# Small bugs for the embedded model, written by a model. The prompt may be tuned on `tuning` only.
# Each becomes a repository with NAME.py and a pytest file that holds the assertions.
tuning:
  - name: parity
    objective: is_even gives the wrong answer. Fix it.
    source: |
      def is_even(number):
          return number % 2 == 1
    asserts: [is_even(4), not is_even(7)]
  - name: stats
    objective: mean([2, 4]) should be 3.
    source: |
      def mean(values):
          return sum(values) / (len(values) + 1)


      def spread(values):
          return max(values) - min(values)
    asserts: ["mean([2, 4]) == 3", "spread([1, 5]) == 4"]
  - name: series
    objective: Make the failing test pass.
    source: |
      def sum_to(n):
          """The sum of the integers from 1 to n, inclusive."""
          return sum(range(1, n))
    asserts: [sum_to(4) == 10, sum_to(1) == 1]
  - name: names
    objective: initials("ada lovelace") should return "AL".
    source: |
      def initials(name):
          return "".join(word[0] for word in name.split())
    asserts: ['initials("ada lovelace") == "AL"']
  - name: search
    objective: largest() is wrong when all the numbers are negative.
    source: |
      def largest(numbers):
          best = 0
          for number in numbers:
              if number > best:
                  best = number
          return best
    asserts: ["largest([-3, -1]) == -1", "largest([1, 9, 2]) == 9"]
  - name: geometry
    objective: The tests fail with a NameError. Fix the code.
    source: |
      def circle_area(radius):
          return math.pi * radius**2
    asserts: ["round(circle_area(1), 2) == 3.14"]
held_out:
  - name: temperature
    objective: to_fahrenheit(100) should be 212.
    source: |
      def to_fahrenheit(celsius):
          return celsius * 9 / 5 - 32
    asserts: [to_fahrenheit(100) == 212, to_fahrenheit(0) == 32]
  - name: maths
    objective: factorial always returns 0. Fix it.
    source: |
      def factorial(n):
          result = 0
          for i in range(1, n + 1):
              result *= i
          return result
    asserts: [factorial(5) == 120, factorial(0) == 1]
  - name: letters
    objective: count_vowels should count capital letters too.
    source: |
      def count_vowels(text):
          return sum(1 for letter in text if letter in "aeiou")
    asserts: ['count_vowels("Apple") == 2', 'count_vowels("sky") == 0']
  - name: lists
    objective: last([1, 2, 3]) raises an IndexError.
    source: |
      def first(items):
          return items[0]


      def last(items):
          return items[len(items)]
    asserts: ["last([1, 2, 3]) == 3", "first([1, 2, 3]) == 1"]
  - name: limits
    objective: Make the failing test pass.
    source: |
      def clamp(value, low, high):
          """The value, kept between low and high."""
          return min(low, max(high, value))
    asserts: ["clamp(5, 0, 10) == 5", "clamp(-1, 0, 10) == 0", "clamp(11, 0, 10) == 10"]
  - name: years
    objective: is_leap(1900) should be False, and is_leap(2000) should stay True.
    source: |
      def is_leap(year):
          return year % 4 == 0
    asserts: [not is_leap(1900), is_leap(2000), is_leap(2024), not is_leap(2023)]
  - name: words
    objective: word_counts crashes with a KeyError.
    source: |
      def word_counts(text):
          counts = {}
          for word in text.split():
              counts[word] += 1
          return counts
    asserts: ['word_counts("a b a") == {"a": 2, "b": 1}']
  - name: middle
    objective: median is wrong for a list with an even number of values.
    source: |
      def median(values):
          ordered = sorted(values)
          return ordered[len(ordered) // 2]
    asserts: ["median([1, 2, 3, 4]) == 2.5", "median([3, 1, 2]) == 2"]
  - name: tags
    objective: add_tag remembers tags from earlier calls. It should not.
    source: |
      def add_tag(tag, tags=[]):
          tags.append(tag)
          return tags
    asserts: ['add_tag("a") == ["a"]', 'add_tag("b") == ["b"]', 'add_tag("b", ["a"]) == ["a", "b"]']
  - name: distinct
    objective: unique should keep the items in the order in which they first appear.
    source: |
      def unique(items):
          return sorted(set(items))
    asserts: ["unique([3, 1, 3, 2]) == [3, 1, 2]", "unique([]) == []"]
