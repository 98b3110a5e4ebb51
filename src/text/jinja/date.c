/* strftime_now, with English names whatever the host program's locale. */
#include "text/jinja/builtin.h"

#include <time.h>

/* C17's localtime is not thread-safe, but its inverse is: move a date until mktime maps it to the present. */
static struct tm local_now(void) {
    enum { DAY = 24 * 60 * 60 };
    time_t now = time(NULL);
    struct tm date = {.tm_year = 100, .tm_mday = 1, .tm_isdst = -1};
    int64_t behind = 0;
    for (int round = 0; (behind = (int64_t)difftime(now, mktime(&date))) != 0 && round < 4; round++) {
        date.tm_mday += (int)(behind / DAY);
        date.tm_sec += (int)(behind % DAY);
    }
    return date;
}

static pm_span field(jinja_run *run, const struct tm *date, char letter, char digits[static 32]) {
    static const char *const DAYS[] = {"Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"};
    static const char *const MONTHS[] = {"January", "February", "March",     "April",   "May",      "June",
                                         "July",    "August",   "September", "October", "November", "December"};
    if (letter == 'a' || letter == 'b')
        return (pm_span){letter == 'a' ? DAYS[date->tm_wday] : MONTHS[date->tm_mon], 3};
    if (letter == 'A' || letter == 'B')
        return pm_span_of(letter == 'A' ? DAYS[date->tm_wday] : MONTHS[date->tm_mon]);
    if (letter == 'p')
        return pm_span_of(date->tm_hour < 12 ? "AM" : "PM");
    if (!letter || !strchr("YymdejHIMSFT%", letter))
        JINJA_UNSUPPORTED(run, "the date field \"%%%c\" is not supported", letter ? letter : ' ');
    return (pm_span){digits, strftime(digits, 32, (const char[]){'%', letter, '\0'}, date)};
}

jinja_value pm_jinja_strftime_now(const jinja_call *call) {
    pm_marked format = pm_jinja_expect_string(call->run, call->at[0]);
    const char *bytes = format.span.bytes;
    struct tm date = local_now();
    jinja_builder out = {0};
    pm_jinja_spend(call->run, 200 + format.span.size);
    for (size_t i = 0; i < format.span.size; i++) {
        if (bytes[i] != '%' || i + 1 == format.span.size) {
            pm_jinja_append(call->run, &out, pm_marked_slice(format, i, i + 1));
            continue;
        }
        bool unpadded = bytes[i + 1] == '-' && i + 2 < format.span.size;
        i += 1 + unpadded;
        char digits[32];
        pm_span text = field(call->run, &date, bytes[i], digits);
        while (unpadded && text.size > 1 && (text.bytes[0] == '0' || text.bytes[0] == ' '))
            text = (pm_span){text.bytes + 1, text.size - 1};
        pm_jinja_append_span(call->run, &out, text, false);
    }
    return jinja_string(pm_jinja_contents(&out));
}
