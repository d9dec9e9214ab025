-- One query a line. A line that does not start a query is a select list; `@` adds FROM t.
-- Literals
1, 2147483648, -2147483648, 9223372036854775807, -9223372036854775808, 9223372036854775808, 007
1.0, 0.05, .5, 5., 100.10, -0.0, 1e3, 1.5E-2, 1L, 1S, 1Y, -128Y, 1.5D, 1.5F, 1.50BD
'a' 'b', "q", 'it\'s', 'a\nb\t\\', r'\d', '\u00e9', x'0aFF', true, null
date'2020-02-29', timestamp'2020-01-02 03:04:05.678', timestamp_ntz'2020-01-02 03:04'
interval 1 day, interval '2' hour, interval '1 day 2 hours', interval '1 2:03:04.5' day to second, interval -3 minutes
-- Arithmetic
7 / 2, 3 / 10, 7 div 2, -7 div 2, -7 % 3, 7 % -3, pmod(-7, 3), pmod(7, -3), pmod(-7, -3), mod(7.5, 2)
1Y + 1Y, 1Y + 1S, 1 + 1L, 1 + 1.5F, 1.5F + 1.5F, 1.5F / 2F, 1.5 + 1F, '2' + 1, '2.5' * 2.0, null + 1, null + null
2147483647 + 1
-2147483648 - 1
127Y + 1Y
9223372036854775807 * 2
-9223372036854775808 div -1
-2147483648 % -1, -9223372036854775808 % -1
-(-2147483648)
abs(-2147483648)
1 / 0
1.0 / 0
1e0 / 0
1 % 0
1 div 0
null / 0, cast(null as int) % 0
'1.5' + 1
'1' + '1'
true + 1
1e0 div 2
try_divide(1, 0), try_add(2147483647, 1), try_multiply(2, 3), try_subtract(1, 2), try_mod(1, 0), try_divide(1.0, 3)
1.5 + 2.25, 1.5 - 2.25, 1.5 * 2.25, 1.0 / 3, 2 / 3.0, -2.0 / 3, 10.5 % 3, -10.5 % 0.4, 10.5 div 0.4, 1.0 * 100, 1.5 + 1L
cast(1.5 as decimal(38,18)) * cast(123456.789 as decimal(38,18)), cast(1 as decimal(38,18)) / cast(3 as decimal(38,18)), cast(1.5 as decimal(38,18)) + cast(0.0000005 as decimal(38,0))
99999999999999999999999999999999999999 + 1
99999999999999999999999999999999999999 - 1, 12345678901234567890.123 * 1234567890.123456789
@ i + l, i * d, d * d, d / 3, d + i, d / i, d % 2, f / 10, f % 0.3, i / 3, -d, abs(i), i div 2
@ i & 3, i | 8, i ^ 1, ~i, 1 | 2 & 4, 1 ^ 3 & 2 | 8, 6 & 3 + 1
@ case when i <> 0 then 10 / i end, if(i = 0, null, 10 % i), coalesce(l, 1 div (i - 3))
@ 10 / (i - 3)
@ i <> 3 and 10 / (i - 3) > 0, i = 3 or 10 / (i - 3) > 0
-- Null logic and comparisons
null = null, null <=> null, 1 <=> null, null and false, null or true, not null, null is unknown, 1 is distinct from null, null is not true
1 in (1, null), 2 in (1, null), 2 not in (1, null), null in (1), 1 in ('1', 2), 1.0 in (1, 2), '1' = 1, '1.0' = 1.0, 'a' < 'B', true > false
@ i in (1, 3), i not in (3, null), s in ('Ab', ''), d in (1.25, 7), i in (l, 3), i between -7 and l, i = 3.0, i < 2.5, i > 3000000000, day > '2020-01-15', day = ts, d = f
@ f = double('nan'), f > 1e308, isnan(f), nanvl(f, 0), greatest(f, 1), least(f, 1), greatest(i, l, null), least(s, 'B')
'a' = 1
1 = true
1 and true
date'2020-01-01' = 1
array(1, null) = array(1, null), struct(1, null) = struct(1, null), (1, 'a') in ((1, 'a'), (2, 'b')), 0.0D = -0.0D
coalesce(null, 1, 2.5), coalesce('1', 2), nvl(null, 'a'), ifnull(1, 2), nvl2(null, 1, 2), nullif(1, 1), nullif(1, null), isnull(1), isnotnull(1), case 2 when 1 then 'a' when 2 then 'b' end, case when false then 1 else 2L end
-- Casts
cast(1.9 as int), cast(-1.9 as int), cast(2.5D as int), cast(true as int), cast(2 as boolean), cast(0.0 as boolean), cast(' 12 ' as int), cast('+1' as bigint), 1::string, int('3'), string(1.50), double(1)
cast('1.5' as int)
cast('abc' as double)
cast('' as int)
cast(300 as tinyint)
cast(1e20 as bigint)
cast(double('nan') as int)
cast(123.45 as decimal(4,2))
cast('maybe' as boolean)
cast(date'2020-01-01' as int)
cast(array(1) as int)
try_cast('x' as int), try_cast(300 as tinyint), try_cast('2020-02-30' as date), try_cast('1e400' as double), try_cast('1 2' as decimal), try_cast(array('1', 'x') as array<int>)
try_cast(1 / 0 as int)
cast(2.5 as decimal(2,0)), cast(-0.125 as decimal(3,2)), cast('1.005' as decimal(5,2)), cast(1.005D as decimal(5,2)), cast('1e2' as decimal(5,1)), cast(7 as decimal), cast(true as decimal(2,1)), cast(9.96 as decimal(3,1)), cast(0.1F as decimal(12,10))
cast('Yes' as boolean), cast(' f ' as boolean), cast('inf' as double), cast('-Infinity' as float), cast('NaN' as double), cast('1d' as double), cast(0.1234567890123456789 as double), cast(1e300 as float)
string(1e7), string(9999999D), string(1e-3), string(1.25e-4), string(-1.5e300), string(100D), string(0D), string(1.1F), string(12345678F), string(double('nan')), string(double('-inf')), string(0.00000001)
string(true), string(date'2020-01-02'), string(timestamp'2020-01-02 03:04:00'), string(timestamp'2020-01-02 03:04:05.120'), string(x'6162'), string(array(1, null)), string(struct(1, 'a', null)), string(map('a', array(1.5))), binary('é'), cast(12345 as varchar(2))
date('2020'), date('2020-3'), date('2020-3-4'), date(' 2020-03-04 junk'), date('2020-03-04T01'), date(timestamp'1969-12-31 23:59:59'), date('0001-01-01')
date('20200304')
date('03/04/2020')
timestamp('2020-03-04'), timestamp('2020-03-04T05:06:07Z'), timestamp('2020-03-04 05:06:07.1234567+05:30'), timestamp('2020-03-04 5:6:7 America/New_York'), timestamp('2020-03-04 05'), cast('2020-03-04 05:06:07+02:00' as timestamp_ntz), timestamp(date'2020-03-04')
timestamp('2020-03-04 25:00:00')
timestamp(1), timestamp(1.5), timestamp(-1.5D), bigint(timestamp'1969-12-31 23:59:59.5'), double(timestamp'1970-01-01 00:00:01.5')
cast(array(1, 2) as array<string>), cast(struct(1, '2') as struct<a: string, b: int>), cast(map(1, '2') as map<string, int>), cast(null as struct<a: int>), cast(null as map<int, int>), cast(array() as array<int>)
cast(array('x') as array<int>)
@ string(f), string(d), string(ts), string(a), string(m), string(r), int(d), try_cast(s as int), try_cast(f as int), try_cast(f as decimal(5,1)), cast(r as struct<p: bigint, q: string>)
-- Numbers
round(2.5), round(-2.5), round(1.005D, 2), round(2.675D, 2), round(1234, -2), round(1250, -2), round(9.99, 1), round(1.5, 3), round(15.5, -1), bround(2.5), bround(3.5D), bround(0.125D, 2), bround(250, -2), round(1234.5D, -2), round(1e300, 2), round(-0.4D), round(1.45F, 1)
round(127Y, -1)
floor(-1.5), ceil(1.21), floor(1.5D), ceil(-0.5D), floor(3), floor('1.5'), sign(-3), abs(-1.5), abs('-2'), negative(1), positive(1)
floor(1e30)
ceil(double('nan'))
sqrt(4), sqrt(-1), cbrt(27), exp(0), ln(0), ln(1), log(2, 8), log(1), log10(1000), log2(8), pow(2, 10), power(0, -1), pi(), e(), sin(0), cos(0), tan(0), asin(2), acos(1), atan(0), atan2(0, 1), sinh(0), cosh(0), tanh(0), degrees(pi()), radians(180)
@ round(d, 1), round(f), round(i, -1), floor(d), ceil(f), pmod(i, 3), pow(i, 2), round(ln(i), 9)
-- Strings
@ upper(s), lower(s), length(s), octet_length(s), trim(s), ltrim(s), rtrim(s), reverse(s), initcap(s), repeat(s, 2), s || i, concat(s, 'x'), concat_ws('-', s, i, array('p', null)), hex(s), md5(s), sha1(s), sha2(s, 256)
@ substr(s, 2), substr(s, 0, 2), substr(s, -2, 1), substr(s, -20, 19), substring(s from 2 for -1), substr(s, i), substr('abcdef', i, 2), left(s, 2), right(s, 2), left(s, -1), right(s, 0), right(s, i), right(s, 50)
@ lpad(s, 5, 'xy'), rpad(s, 4), lpad(s, 1, '*'), lpad(s, 5, ''), lpad('7', i, '0'), instr(s, 'b'), locate('l', s, 5), position('' in s), locate('b', s, 0), replace(s, 'l', 'LL'), replace(s, '', 'x'), replace(s, ' '), replace('a12', s, 'x'), translate(s, 'lbl', 'L')
trim(both 'xy' from 'xyaxy'), trim(leading 'x' from 'xax'), trim(trailing from ' a '), trim('x', 'xax'), btrim('xax', 'x'), trim('\ta '), concat(), concat(null, 'a'), concat(x'01', x'02'), concat(array(1), array(2.5)), concat_ws(null, 'a'), 1 || 2, length(123), length(x'0102')
@ s like 'A%', s like '_b', s ilike 'a%', s not like '%l%', s like any ('A%', '1%'), s not like all ('A%', '1%'), 'Ab' like s, s rlike '^\\d+$', startswith(s, 'A'), endswith(s, ' '), contains(s, 'll'), s like null
'a%' like 'a\\%', 'a_' like 'a!_' escape '!', 'a\nb' like 'a_b', 'a.c' like 'a.c', 'abc' like 'a.c', 'é' rlike '\\w', 'é' rlike '[\\W]', like('a', 'a'), 12 like '1%'
'a' like 'a\\'
@ regexp_extract(s, '([a-z])(l*)', 2), regexp_extract(s, 'l+', 0), regexp_replace(s, '(l+)', '<$1\\$>'), regexp_replace(s, 'b', '$0$0'), regexp_replace(s, '^', '>'), split(s, 'l'), split(s, ' +'), split(s, ''), split_part(s, 'l', 2), split_part(s, 'l', -1), substring_index(s, 'l', 2), substring_index(s, 'l', -1), substring_index(s, '', 1)
regexp_extract('a', 'a')
'a\r' rlike 'a.', 'é' rlike '\\p{Alpha}', 'é' rlike '^\\P{Lower}+$', '$' rlike '[x\\p{Punct}]', 'é' rlike '\\p{L}+'
regexp_replace('a b ', '\\s*', ''), regexp_replace('ab', '(a*)', '$1$1'), regexp_replace('ab', '^.*$', 'x'), regexp_replace('ab', '$', '!')
SELECT 'x', count(*) FROM t WHERE false GROUP BY ALL
SELECT 'x', 7, g, count(*) FROM t GROUP BY ALL
@ k, lag(i, 1, 0.5) over (order by k), lead(d, 1, 0.129) over (order by k)
split_part('a', ',', 0)
-- Dates and times
@ year(day), quarter(day), month(day), day(day), dayofweek(day), weekday(day), dayofyear(day), weekofyear(day), hour(ts), minute(ts), second(ts), extract(second from ts), extract(dow from day), extract(yearofweek from day), date_part('doy', ts), year('2020-01-02'), last_day(day)
@ day + 1, day - i, 1 + day, date_add(day, 30), date_sub(ts, 1), datediff(day, '2020-01-01'), add_months(day, 1), day - date'2020-01-01', ts - timestamp'2020-01-01', ts - day, trunc(day, 'MM'), trunc(day, 'week'), trunc(day, 'day'), date_trunc('hour', ts), date_trunc('quarter', day)
@ day + interval 1 day, day + interval 1 month, day - interval '1-1' year to month, day + interval 2 hours, ts + interval 1 year, ts - interval '1 day 1 second', interval 1 day + ts, ts + interval 1 hour * i, interval 1 day - interval 1 hour, -interval 1 day, interval 1 day > interval 2 hours
@ date_format(ts, 'yyyy-MM-dd\'T\'HH:mm:ss.SSS'), date_format(day, 'EEE, d MMM yy h a 100%'), unix_timestamp(ts), unix_date(day), unix_seconds(ts), unix_millis(ts), unix_micros(ts), from_unixtime(l), timestamp_seconds(i), timestamp_millis(l), timestamp_micros(l), from_utc_timestamp(ts, 'Asia/Tokyo'), to_utc_timestamp(ts, '-03:00')
to_date('2020-01-02'), to_date('02/01/2020', 'dd/MM/yyyy'), to_date('202003', 'yyyyMM'), to_timestamp('2020-01-02 03', 'yyyy-MM-dd HH'), to_timestamp('1 Feb 2020 3:04 PM', 'd MMM yyyy h:mm a'), to_timestamp_ntz('2020-01-02 03:04:05'), try_to_timestamp('x'), unix_timestamp('2020-01-02', 'yyyy-MM-dd'), make_date(2020, 2, 29), make_date(null, 1, 1)
to_date('2020-1-2', 'yyyy-MM-dd')
to_date('2020-02-30')
make_date(2021, 2, 29)
current_date <= current_timestamp, now() = current_timestamp(), current_date() = date(now()), current_timezone()
SET TIME ZONE 'America/New_York'; SELECT timestamp'2021-03-14 02:30:00', timestamp'2021-11-07 01:30:00', string(timestamp'2021-01-01 00:00:00Z'), date(timestamp'2021-01-01 00:00:00Z'), timestamp'2021-03-13 12:00:00' + interval 1 day, timestamp'2021-03-14 00:00:00' + interval 5 hours, timestamp'2021-03-15' - timestamp'2021-03-14', timestamp(date'2021-07-01'), cast(timestamp'2021-07-01 00:00:00Z' as timestamp_ntz), from_unixtime(0)
SET TIME ZONE '+08:00'; SELECT hour(ts), date_trunc('day', ts), ts > '2020-02-01 07:00:00', date_format(ts, 'dd HH') FROM t
-- Arrays, maps and structs
array(1, 2.5), array(), array(null), array(array(1), array()), map('a', 1, 'b', null), named_struct('a', 1, 'B', 'x'), struct(1, 'a' as b), (1, 2), typeof(array(1L)), typeof(map(1, struct(1.5))), map(1, 2)[1], array(1)[0]
@ a, m, r, struct(i, s), r.x, R.Y, t.r.x, r['x'], m['k'], m.k, size(a), size(m), get(a, 5), try_element_at(a, -1), element_at(m, 'z'), map_keys(m), map_values(m), map_entries(m), map_contains_key(m, 'k'), array(r).x, array(i, l), map(k, s)
@ array_contains(a, 1), array_contains(a, 9), array_contains(a, i), array_append(a, 1), array_prepend(a, int(null)), array_distinct(a), array_compact(a), array_union(a, array(1, 7)), array_min(a), array_max(a), sort_array(a), sort_array(a, false), array_sort(a), reverse(a), slice(a, 2, 5), slice(a, -1, 1), slice(a, -9, 9), concat(a, a), flatten(array(a, a)), array_join(cast(a as array<string>), ','), array_join(cast(a as array<string>), ',', '?')
@ transform(a, x -> x * i), transform(a, (X, n) -> x + n), filter(a, x -> x > 1), exists(a, x -> x > 2), forall(a, x -> x > 0), transform(a, x -> transform(a, y -> x + y)), if(i = 3, null, transform(a, x -> x div (i - 3)))
sequence(1, 3), sequence(3, 1), sequence(1, 6, 2), sequence(2, 2), map_from_entries(array((1, 'a')))
array(1)[1]
element_at(array(1), 0)
element_at(array(1), 2)
map(1, 'a', 1, 'b')
map(cast(null as int), 1)
sequence(1, 3, -1)
SELECT k, explode(a) FROM t
SELECT k, posexplode_outer(m) AS (p, x, y) FROM t
SELECT k, e.x FROM t LATERAL VIEW OUTER explode(a) e AS x
SELECT inline(array(r)) FROM t
SELECT * FROM explode(array(1, 2))
SELECT r.* FROM t
SELECT * EXCEPT (a, m, r, ts) FROM t
-- Aggregates
@ count(*), count(i), count(distinct g), count(distinct g, i), count_if(i > 0), sum(i), sum(l), sum(d), sum(f), avg(i), avg(d), sum(distinct g), min(s), max(s), min(f), max(f), max(day), min(d), max(a), bool_and(i > 0), bool_or(i > 0)
@ round(stddev(i), 9), round(var_pop(i), 9), median(i), percentile(i, 0.25), max_by(s, i), min_by(k, d), sort_array(collect_list(i)), sort_array(collect_set(g)), length(string_agg(s, ',')), sum(i) filter (where i > 0), count(*) filter (where i > 0), sum(10 div (i - 3)) filter (where i <> 3), sum(1), avg(null), sum('1.5')
SELECT count(*), sum(i), sum(d), avg(d), min(s), collect_list(i), bool_and(i > 0), first(i), stddev(i), string_agg(s, ''), max_by(i, l) FROM t WHERE false
SELECT g, count(*), sum(d), avg(d), stddev(l), max(f), min(f), max(r), sort_array(collect_list(s)), any_value(g) FROM t GROUP BY g
SELECT sum(x) FROM VALUES (9223372036854775807), (1) v(x)
SELECT first(x), first(x, true), last(x) IGNORE NULLS, last(x) FROM VALUES (null), (1), (2), (null) v(x)
SELECT g + 1 AS h, count(*) AS n FROM t GROUP BY h HAVING n > 1
SELECT (T.G + 1) * 2, count(*) FROM t GROUP BY g + 1
SELECT g, i > 0, count(*) FROM t GROUP BY ALL
SELECT g, r.x, count(*) FROM t GROUP BY 1, 2
SELECT g, sum(i) AS i FROM t GROUP BY g HAVING i > 0
SELECT g, s, grouping(g), grouping_id(), count(*) FROM t GROUP BY ROLLUP (g, s)
SELECT g, i > 0, sum(g) FROM t GROUP BY g, i > 0 WITH CUBE
SELECT g, s, count(*) FROM t GROUP BY GROUPING SETS ((g), (s), ())
SELECT g, count(*) FROM t WHERE false GROUP BY ROLLUP (g)
SELECT 1 FROM t HAVING count(*) > 1
SELECT i, count(*) FROM t GROUP BY g
SELECT k FROM t WHERE sum(i) > 0
SELECT sum(sum(i)) FROM t
-- Windows
@ k, row_number() over w, rank() over (order by g), dense_rank() over (order by g desc), percent_rank() over (order by g), cume_dist() over (order by g), ntile(3) over (order by k), ntile(9) over (order by k), lag(i) over w, lead(s, 1, 'z') over w, lag(i, -1, k) over w, nth_value(i, 2) over w FROM t WINDOW w AS (partition by g order by k)
@ k, sum(i) over (), sum(d) over (partition by g), count(*) over (order by g), avg(d) over (order by k), max(s) over (order by k rows between 1 preceding and 1 following), sum(l) over (order by k rows between 1 following and 2 following), min(f) over (order by k desc rows 1 preceding), max(f) over (order by k), collect_list(i) over (order by k), count(i) over (order by k rows between current row and unbounded following)
@ k, first(i) over (order by k desc), last(i) over (order by k), last(i, true) over (order by k), first_value(s) ignore nulls over (order by k rows between 1 following and unbounded following), sum(k) over (order by i range between 3 preceding and 3 following), sum(k) over (order by i desc range between unbounded preceding and 4 following), count(*) over (order by day range 30 preceding)
SELECT g, sum(sum(i)) over (order by g), rank() over (order by count(*), g) FROM t GROUP BY g
@ rank() over ()
-- Queries
SELECT i + 1 AS p, p * 2 AS q FROM t
SELECT k, i AS l FROM t ORDER BY l, k
SELECT k FROM t ORDER BY f DESC, k
SELECT k FROM t ORDER BY i DESC NULLS FIRST LIMIT 2 OFFSET 1
SELECT s, k FROM t ORDER BY ALL
SELECT DISTINCT g + 1 AS h FROM t ORDER BY -h
SELECT DISTINCT g FROM t ORDER BY k
SELECT g FROM t GROUP BY g ORDER BY max(k) DESC
SELECT k FROM t LIMIT -1
SELECT k FROM t ORDER BY 2
SELECT * FROM VALUES (1, 'a'), (2.5, null), (-3, 'c' || 'd')
VALUES (array(1), date'2020-01-01'), (array(2, 3), null), (array(4), date'2020-01-02')
SELECT * FROM range(1, 10, 4) AS r(n)
SELECT k FROM t a, t b
SELECT * FROM (SELECT k, g FROM t) a FULL JOIN (SELECT k + 2L AS k, s FROM t) b USING (k)
SELECT a.k, b.*, k FROM (SELECT k FROM t) a RIGHT JOIN (SELECT s, k + 2 AS k FROM t) b USING (k)
SELECT * FROM (SELECT g, k FROM t) NATURAL JOIN (SELECT i, g FROM t)
SELECT a.k, b.k FROM t a JOIN t b ON a.i <=> b.i AND a.f = b.f
SELECT a.k FROM t a LEFT SEMI JOIN t b ON a.g = b.g AND a.k < b.k
SELECT a.k FROM t a ANTI JOIN t b ON a.i < b.i
SELECT a.k, b.k, c.k FROM t a LEFT JOIN (t b JOIN t c ON b.k = c.k + 1) ON a.k = c.k
SELECT a.k, b.k FROM t a LEFT JOIN t b ON a.k = b.k + 3 AND 10 / (b.i - a.i) < 0
SELECT k, (SELECT count(*) FROM t b WHERE b.g = o.g AND b.k < o.k), (SELECT s FROM t b WHERE b.g = o.g ORDER BY k DESC LIMIT 1), (SELECT max(i) FROM t), k IN (SELECT i FROM t b WHERE b.k < 4) FROM t o
SELECT (SELECT k FROM t)
SELECT k FROM t WHERE i NOT IN (SELECT l FROM t)
SELECT k FROM t WHERE (g, k) IN (SELECT g, max(k) FROM t GROUP BY g)
SELECT g FROM t GROUP BY g HAVING count(*) > (SELECT count(*) FROM t b WHERE b.g = t.g AND i > 0)
WITH x (n) AS (SELECT k FROM t), t AS (SELECT n + 1 AS n FROM x) SELECT * FROM t JOIN x USING (n)
SELECT 1 UNION SELECT 2.5 UNION ALL SELECT 1 ORDER BY 1 DESC
SELECT 1 UNION SELECT 2 INTERSECT SELECT 3
SELECT g FROM t EXCEPT ALL SELECT 1
SELECT g FROM t INTERSECT ALL (SELECT 1 UNION ALL SELECT null)
SELECT 1, 2 UNION SELECT 1
SELECT x FROM (SELECT 10 / (i - 3) AS x FROM t WHERE i <> 3) WHERE x < 0
SELECT k FROM t o WHERE EXISTS (SELECT 1 FROM t b WHERE b.k = o.k + 1 AND b.g IN (SELECT g FROM t WHERE k > 2))
SELECT k, g AS h FROM t ORDER BY -h, length(s)
SELECT g, sum(d) * 1.5, sum(d) / count(*), round(avg(i), 1), sum(d * d) FROM t GROUP BY g
@ locate('l', 'hello', i), substr('hello', 2, i), repeat('a', i), split_part('a,b', ',', i), get(array(1, 2), i), slice(array(1, 2, 3), 1, abs(i)), replace('abAb', 'b', s), concat_ws(s, 'a', 'b'), trim(s from 'Abc'), date_add(date'2020-01-01', i), add_months('2020-01-31', i), array_contains(array(1, 3), i), map(1, 2, 3, 4)[i], startswith('Abc', s), substring_index('a.b.c', '.', i)
SELECT b.*, a.* FROM (SELECT g, k FROM t) a LEFT JOIN (SELECT s, k + 2 AS k FROM t) b USING (k)
SELECT k FROM t WHERE i NOT IN (SELECT l FROM t b WHERE b.k < t.k)
@ array_contains(array(1, null), i), array_append(array(1), i), concat(array(0), a), array_union(array(9), a), lpad('x', 4, s), array_join(array('a', 'b'), s), 'Ab' = s, 10 % i, 10.5 / d, pow(2, i), atan2(1, i) > 0, datediff('2020-01-01', day), timestamp'2020-01-01' - ts
SELECT sum(1), count(1), count(null), max('a'), collect_list(1), sum(DISTINCT 2), first(7) FROM t GROUP BY g
SELECT 1 AS one, count(*), rank() over (order by 1), sum(2) over (partition by 1) FROM t GROUP BY one
SELECT k, k, sum(k) over (partition by k, k order by k, k) FROM t ORDER BY 1, 2, k
SELECT k FROM (SELECT k, row_number() over (partition by g order by k desc) n FROM t) WHERE n = 1 AND k > 1
SELECT * FROM (SELECT k FROM t ORDER BY k LIMIT 3) WHERE k > 1
SELECT count(*) FROM (SELECT 1 FROM t UNION ALL SELECT 1 FROM t a, t b)
SELECT k, s FROM t a LEFT JOIN (SELECT k AS j, 'yes' AS mark FROM t WHERE k > 3) b ON k = j WHERE mark IS NULL
SELECT g, (SELECT count(*) FROM t b WHERE b.g = t.g GROUP BY b.g), (SELECT count(*) + 1 FROM t b WHERE b.k = t.g + 9) FROM t
@ max(i > 0), min(binary(s)), max(ts), max(day - date'2020-01-01'), count(DISTINCT a), count(DISTINCT f), count(r), sum(float(i)), max(null)
@ k, sum(f) over (order by k rows 1 preceding), avg(f) over (order by k rows between 1 preceding and current row), max(d) over (order by k rows 1 preceding), min(day) over (order by k), stddev(i) over (order by k rows 1 preceding) > 1, sum(d) over (order by k rows between 9 following and 10 following), max(f) over (order by k rows 1 preceding)
SELECT sum(x) over (order by n rows 1 preceding) FROM VALUES (1, 1e300), (2, 0.1D), (3, 0.2D), (4, 0.4D) v(n, x)
1 + 2 || 3, 2 * 3 || 4, - 2 * - 3, not 1 = 2, 1 < 2 = true, 5 - -2, ! true
'it''s', "say ""hi""", '''', '', 'a''''b', 'x"y', "x''y", 'x""y', 'a\\''b'
0x10
timestamp'2020-01-31' - interval 1 day 2 hours, timestamp'2020-01-31' - interval 1 day - interval 2 hours, timestamp'2020-01-31' + interval -1 day 2 hours
SELECT count(*) FROM t GROUP BY
