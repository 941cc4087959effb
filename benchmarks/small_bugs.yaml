# Small bugs for the embedded model, written by a model. The prompt may be tuned on `tuning` only.
# Each becomes a repository with NAME.py and a pytest file that holds the assertions. `hidden` is for grading.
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
    hidden: ['to_fahrenheit(-40) == -40']
  - name: maths
    objective: factorial always returns 0. Fix it.
    source: |
      def factorial(n):
          result = 0
          for i in range(1, n + 1):
              result *= i
          return result
    asserts: [factorial(5) == 120, factorial(0) == 1]
    hidden: ['factorial(3) == 6']
  - name: letters
    objective: count_vowels should count capital letters too.
    source: |
      def count_vowels(text):
          return sum(1 for letter in text if letter in "aeiou")
    asserts: ['count_vowels("Apple") == 2', 'count_vowels("sky") == 0']
    hidden: ['count_vowels("OUt") == 2']
  - name: lists
    objective: last([1, 2, 3]) raises an IndexError.
    source: |
      def first(items):
          return items[0]


      def last(items):
          return items[len(items)]
    asserts: ["last([1, 2, 3]) == 3", "first([1, 2, 3]) == 1"]
    hidden: ['last([7]) == 7']
  - name: limits
    objective: Make the failing test pass.
    source: |
      def clamp(value, low, high):
          """The value, kept between low and high."""
          return min(low, max(high, value))
    asserts: ["clamp(5, 0, 10) == 5", "clamp(-1, 0, 10) == 0", "clamp(11, 0, 10) == 10"]
    hidden: ['clamp(3, 4, 6) == 4']
  - name: years
    objective: is_leap(1900) should be False, and is_leap(2000) should stay True.
    source: |
      def is_leap(year):
          return year % 4 == 0
    asserts: [not is_leap(1900), is_leap(2000), is_leap(2024), not is_leap(2023)]
    hidden: ['not is_leap(2100)']
  - name: words
    objective: word_counts crashes with a KeyError.
    source: |
      def word_counts(text):
          counts = {}
          for word in text.split():
              counts[word] += 1
          return counts
    asserts: ['word_counts("a b a") == {"a": 2, "b": 1}']
    hidden: ['word_counts("x") == {"x": 1}']
  - name: middle
    objective: median is wrong for a list with an even number of values.
    source: |
      def median(values):
          ordered = sorted(values)
          return ordered[len(ordered) // 2]
    asserts: ["median([1, 2, 3, 4]) == 2.5", "median([3, 1, 2]) == 2"]
    hidden: ['median([10, 2]) == 6']
  - name: tags
    objective: add_tag remembers tags from earlier calls. It should not.
    source: |
      def add_tag(tag, tags=[]):
          tags.append(tag)
          return tags
    asserts: ['add_tag("a") == ["a"]', 'add_tag("b") == ["b"]', 'add_tag("b", ["a"]) == ["a", "b"]']
    hidden: ['add_tag("c") == ["c"]']
  - name: distinct
    objective: unique should keep the items in the order in which they first appear.
    source: |
      def unique(items):
          return sorted(set(items))
    asserts: ["unique([3, 1, 3, 2]) == [3, 1, 2]", "unique([]) == []"]
    hidden: ['unique([2, 2, 1]) == [2, 1]']
  - name: signs
    objective: sign(-4) should be -1.
    source: |
      def sign(number):
          if number > 0:
              return 1
          return 0
    asserts: [sign(-4) == -1, sign(0) == 0, sign(9) == 1]
    hidden: ['sign(-1) == -1']
  - name: mirror
    objective: is_palindrome should ignore case.
    source: |
      def is_palindrome(text):
          return text == text[::-1]
    asserts: ['is_palindrome("Level")', 'not is_palindrome("Lever")']
    hidden: ['is_palindrome("NoOn")']
  - name: prices
    objective: discounted(200, 10) should be 180.
    source: |
      def discounted(price, percent):
          return price - percent
    asserts: ["discounted(200, 10) == 180", "discounted(50, 0) == 50"]
    hidden: ['discounted(80, 25) == 60']
  - name: batches
    objective: chunks loses the last, shorter chunk.
    source: |
      def chunks(items, size):
          return [items[i : i + size] for i in range(0, len(items) - size + 1, size)]
    asserts: ["chunks([1, 2, 3], 2) == [[1, 2], [3]]", "chunks([1, 2], 2) == [[1, 2]]"]
    hidden: ['chunks([1], 3) == [[1]]']
  - name: clock
    objective: as_clock(65) should be "1:05".
    source: |
      def as_clock(seconds):
          return f"{seconds // 60}:{seconds % 60}"
    asserts: ['as_clock(65) == "1:05"', 'as_clock(130) == "2:10"']
    hidden: ['as_clock(9) == "0:09"']
  - name: ratios
    objective: ratio crashes when the total is 0. It should return 0.
    source: |
      def ratio(part, total):
          return part / total
    asserts: ["ratio(1, 0) == 0", "ratio(1, 4) == 0.25"]
    hidden: ['ratio(0, 0) == 0']
  - name: primes
    objective: is_prime says that 1 and 9 are prime.
    source: |
      def is_prime(n):
          for divisor in range(2, int(n**0.5)):
              if n % divisor == 0:
                  return False
          return True
    asserts: [not is_prime(1), not is_prime(9), is_prime(2), is_prime(13)]
    hidden: ['not is_prime(25)']
  - name: filenames
    objective: extension("backup.tar.gz") should be "gz".
    source: |
      def extension(name):
          return name.split(".")[1]
    asserts: ['extension("backup.tar.gz") == "gz"', 'extension("a.txt") == "txt"']
    hidden: ['extension("a.b.c.d") == "d"']
  - name: nested
    objective: Make the failing test pass.
    source: |
      def flatten(rows):
          result = []
          for row in rows:
              result.append(row)
          return result
    asserts: ["flatten([[1, 2], [3]]) == [1, 2, 3]", "flatten([]) == []"]
    hidden: ['flatten([[4], [5]]) == [4, 5]']
  - name: scores
    objective: top should give the highest scores first.
    source: |
      def top(scores, count):
          return sorted(scores)[:count]
    asserts: ["top([3, 9, 5], 2) == [9, 5]", "top([], 1) == []"]
    hidden: ['top([1, 2, 8], 1) == [8]']
